"""What the user can do about a cause, and what that would cost."""

from dataclasses import dataclass

from kstale.model.risks import Risk
from kstale.model.support.wording import listing

_MOST_VOLUMES = 5


@dataclass(frozen=True)
class Removal:
    """The offer to remove a finalizer by hand. It is no cure, and so is drawn apart from one."""

    advice: str
    """When to do it, and what it leaves behind."""
    command: str


@dataclass(frozen=True)
class Remedy:
    advice: str = ""
    commands: tuple[str, ...] = ()
    removal: Removal | None = None
    losses: tuple[Risk, ...] = ()
    """The data that is erased once the deletion finishes."""

    @property
    def safeguards(self) -> tuple[str, ...]:
        """The commands that keep that data, and so come first."""
        return tuple(dict.fromkeys(command for loss in self.losses for command in loss.fix))

    @property
    def warning(self) -> str:
        if not self.losses:
            return ""
        losses = (f"on {loss.object.label}, {loss.message}" for loss in self.losses)
        erases = "erases" if any(loss.is_certain for loss in self.losses) else "may erase"
        warning = f"Finishing this {erases} data: {listing(losses, _MOST_VOLUMES)}."
        if not self.safeguards:
            return warning
        which = "first command" if len(self.safeguards) == 1 else "patches"
        return f"{warning} To keep it, first set Retain with the {which} below."


NO_REMEDY = Remedy()
