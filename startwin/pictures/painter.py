"""Drawing a site's preview in a second process, which loads matplotlib while the first builds the site."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from startwin_core.errors import StartwinError
from sumo_networks.site import PREVIEW_FILE, Site, load_site


@contextmanager
def preview_painter() -> Iterator[Callable[[Site], None]]:
    """Yield a function to call once, with a site that has been saved."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:

        def paint(site: Site) -> None:
            _, errors = process.communicate(os.fsencode(site.folder))
            if process.returncode:
                raise StartwinError(f"The preview could not be drawn: {errors.decode(errors='replace').strip()[-300:]}")

        try:
            yield paint
        finally:
            process.kill()


if __name__ == "__main__":
    from startwin.pictures.preview import save_preview

    if folder := os.fsdecode(sys.stdin.buffer.read()):
        save_preview(load_site(Path(folder)), Path(folder, PREVIEW_FILE))
    os._exit(0)  # The parent is waiting, and an orderly exit would only keep it longer.
