"""`make picture`: the picture in docs/methods/lag.md, from a real run in the sandbox."""

import io
import re

from rich.console import Console
from rich.text import Text

from tests.manual.generate import ROOT
from tests.sandbox.informers import Controllers
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import BIN, environment
from tests.sandbox.staging import Stage
from tests.sandbox.terminal import PseudoTerminal

SVG = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg"
xml:space="preserve">
<style>
.{unique_id}-matrix {{ font-family: Menlo, Consolas, monospace; font-size: {char_height}px }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def _unbreakable(match):
    return match[0].replace(" ", "&#160;")


def main():
    console = Console(record=True, width=80, file=io.StringIO())

    def show(*words):
        console.print(Text(f"$ kstale {' '.join(words)}", "bold"))
        env = environment(plane.folder, plane.kubeconfig)
        with PseudoTerminal([BIN / "kstale", *words], env) as terminal:
            console.print(Text.from_ansi("\n".join(terminal.screen())))

    with ControlPlane() as plane, Controllers(plane) as controllers, controllers.relay.stalled():
        Stage(plane.api, "shop").pod("web")
        show("lag", "--metrics-url", controllers.url)
    svg = console.export_svg(title="kstale", code_format=SVG, unique_id="k")
    # rich leaves plain spaces in unstyled text, which viewers collapse.
    (ROOT / "docs/methods/picture.svg").write_text(
        re.sub(r"(?<=>)[^<>\n]+(?=</text>)", _unbreakable, svg), encoding="utf-8"
    )


if __name__ == "__main__":
    main()
