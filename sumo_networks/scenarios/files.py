"""Taking a user's SUMO scenario into a site: its inputs are copied, and whatever would write a file is silenced."""

import os
import re
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from sumolib.miscutils import parseTime

from startwin_core.errors import InputError
from sumo_networks.programs import data_variables, run_program
from sumo_networks.xml_files import content_suffix, elements, named_file

_DROPPED_SECTIONS = ("output", "report", "gui_only", "traci_server", "fcd_device")
_DROPPED_OPTIONS = ("end", "random")
_ROUTING_TABLES = ("astar.all-distances", "astar.landmark-distances")
_NOWHERE = "NUL"  # SUMO's name for no file, on every system.
_READS_ITS_FILE = ("rerouter", "variableSpeedSign", "calibrator")


@dataclass(frozen=True)
class SumoScenario:
    net: Path
    files: dict[str, list[Path]]
    """Its other inputs, by option."""
    options: dict[str, str]
    """The remaining options, under their full names."""

    @property
    def end_s(self) -> float:
        """Negative if the scenario runs until its last vehicle has left."""
        return parseTime(self.options.get("end", "-1"))


def read_scenario(path: Path) -> SumoScenario:
    """SUMO itself reads the configuration, so every spelling that it accepts works."""
    # Only from the configuration's own folder does SUMO leave its file lists as they were typed.
    saved = run_program("sumo", f"--configuration-file={path.name}", "--save-configuration=stdout", cwd=path.parent)
    options = {
        option.tag: option.attrib["value"]
        for section in ElementTree.fromstring(saved[saved.index("<sumoConfiguration") :])
        if section.tag not in _DROPPED_SECTIONS
        for option in section
        if not _is_output(option.tag)
    }
    files = {name: _listed_files(options.pop(name), path) for name in list(filter(_is_input, options))}
    nets = files.pop("net-file", [])
    if len(nets) != 1:
        raise InputError(f"{path} must name one net-file.")
    return SumoScenario(nets[0], files, options)


def copy_scenario(scenario: SumoScenario, net: Path, path: Path) -> None:
    """Write a configuration at `path` that runs the scenario on `net`, from copies of its files."""
    path.parent.mkdir()
    copier = _Copier(path.parent)
    options = {name: value for name, value in scenario.options.items() if name not in _DROPPED_OPTIONS}
    for name, files in scenario.files.items():
        options[name] = ",".join(copier.copy(file, is_text=name in _ROUTING_TABLES) for file in files)
    options |= {"net-file": f"../{net.name}", "device.ssm.file": _NOWHERE}
    root = ElementTree.Element("configuration")
    root.extend(ElementTree.Element(name, value=value) for name, value in options.items() if value)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def _is_output(name: str) -> bool:
    return "output" in name or name in ("device.ssm.file", "device.toc.file") or name.startswith("save-")


def _is_input(name: str) -> bool:
    return name.endswith(("-file", "-files", ".files")) or name in ("load-state", *_ROUTING_TABLES)


def _listed_files(text: str, config: Path) -> list[Path]:
    """A list as SUMO takes it: ${VARIABLES} filled in, split at commas, trimmed, and with %20 for a space."""
    text = re.sub(r"\$\{(.+?)\}", lambda name: (os.environ | data_variables()).get(name[1], ""), text)
    names = filter(None, map(str.strip, text.split(",")))
    return [named_file(re.sub("^~(?=/)", lambda _: str(Path.home()), unquote(name)), config) for name in names]


class _Copier:
    """Copies input files into one folder under plain names, following what they include."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._numbers = folder, count(1)
        self._names: dict[Path, str] = {}

    def copy(self, source: Path, is_text: bool = False) -> str:
        """SUMO reads a file as XML whatever its name, unless that says that it is a table."""
        if source not in self._names:
            is_xml = not is_text and content_suffix(source) not in (".csv", ".parquet")
            suffix = ".xml" if is_xml else "".join(source.suffixes[-2:])
            self._names[source] = name = f"input{next(self._numbers):03}{suffix}"
            (self._rewrite if is_xml else shutil.copyfile)(source, self._folder / name)
        return self._names[source]

    def _rewrite(self, source: Path, copy: Path) -> None:
        stream = elements(source)
        root = next(stream)
        opening = ElementTree.Element(root.tag, {key: value for key, value in root.items() if "{" not in key})
        with copy.open("w", encoding="utf-8") as file:
            file.write(ElementTree.tostring(opening, "unicode").removesuffix(" />") + ">\n")
            for element in stream:
                if element.tag not in ("poly", "poi"):  # The site holds the buildings, and draws them itself.
                    for part in element.iter():
                        self._redirect(part, source)
                    element.tail = "\n"
                    file.write(ElementTree.tostring(element, "unicode"))
            file.write(f"</{root.tag}>\n")

    def _redirect(self, element: ElementTree.Element, source: Path) -> None:
        key = element.get("key", "") if element.tag == "param" else ""
        for name, value in element.items():
            if name in ("href", "edgesFile") or (name == "file" and element.tag in _READS_ITS_FILE):
                element.set(name, self.copy(named_file(value, source), is_text=name == "edgesFile"))
            elif name in ("file", "dest", "output") or (name == "value" and key.split(".")[-1] == "file"):
                element.set(name, _NOWHERE)
