"""libcurl's binding, without the rest of curl_cffi.

Importing that package also imports its own HTTP client, and asyncio for it. kstale uses neither,
and they would take a fifth of a short command's time. So the package is registered without running
its `__init__.py`, and only the three modules of the binding are imported. On Windows that file has
to run, since it says where libcurl's DLL is.
"""

import importlib.util
import sys

if sys.platform != "win32" and (_package := importlib.util.find_spec("curl_cffi")):
    sys.modules.setdefault("curl_cffi", importlib.util.module_from_spec(_package))

from curl_cffi._wrapper import ffi, lib
from curl_cffi.const import CurlECode, CurlHttpVersion, CurlInfo, CurlMOpt, CurlOpt, CurlWsOption
from curl_cffi.curl import (
    CURL_READFUNC_PAUSE,
    CURL_WRITEFUNC_PAUSE,
    CURLPAUSE_CONT,
    Curl,
    CurlError,
)

__all__ = [
    "CURLPAUSE_CONT",
    "CURL_READFUNC_PAUSE",
    "CURL_WRITEFUNC_PAUSE",
    "Curl",
    "CurlECode",
    "CurlError",
    "CurlHttpVersion",
    "CurlInfo",
    "CurlMOpt",
    "CurlOpt",
    "CurlWsOption",
    "ffi",
    "lib",
]
