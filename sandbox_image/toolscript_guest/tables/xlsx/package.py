"""A workbook as a zip of related parts. A part that nobody changes is saved byte for byte."""

import posixpath
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from lxml import etree

from toolscript_guest.tables.errors import damaged

Element = Any

SPREADSHEET_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
OFFICE_TYPE = "application/vnd.openxmlformats-officedocument"
_CONTENT_TYPES = "[Content_Types].xml"
_NO_RELATIONS = b'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"/>'


def parse(data: bytes | str) -> Element:
    try:
        return etree.fromstring(data, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise damaged(error) from None


def serialize(root: Element) -> bytes:
    return bytes(etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True))


def tag_of(element: Element) -> str:
    """Return an element's name without its namespace, which differs between kinds of workbook."""
    return str(element.tag).rpartition("}")[2]


def add_child(parent: Element, tag: str, order: tuple[str, ...] = (), /, **attributes: object) -> Element:
    """Add an element in its parent's namespace. `order` lists the children as the schema orders them."""
    later = order[order.index(tag) + 1 :] if order else ()
    position = (
        next((at for at, child in enumerate(parent) if tag_of(child) in later), None) if later else None
    )
    name = etree.QName(etree.QName(parent).namespace, tag)
    child = etree.SubElement(parent, name, {key: str(value) for key, value in attributes.items()})
    if position is not None:
        parent.insert(position, child)
    return child


def child_of(parent: Element, tag: str, order: tuple[str, ...] = ()) -> Element:
    """Return the child of that name, which is added if there is none."""
    child = parent.find("{*}" + tag)
    return add_child(parent, tag, order) if child is None else child


def remove(element: Element) -> None:
    element.getparent().remove(element)


def relation_id(element: Element) -> str:
    return str(next((value for key, value in element.items() if key.endswith("}id")), ""))


@dataclass(frozen=True, slots=True)
class Relation:
    """A link from one part to another."""

    id: str
    kind: str
    """The last word of its type, such as "worksheet"."""
    part: str


class Package:
    """The parts of a file by name, and the relations between them. Raises `TableError` for a damaged zip."""

    def __init__(self, path: Path) -> None:
        try:
            with ZipFile(path) as archive:
                files = [member for member in archive.infolist() if not member.is_dir()]
                self._data = {file.filename.replace("\\", "/"): archive.read(file) for file in files}
        except (BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise damaged(error) from None
        self._spellings = {name.lower(): name for name in self._data}
        self._trees: dict[str, tuple[Element, bytes]] = {}
        types = (relation.get("Type") for relation in self.tree("_rels/.rels").iterfind("{*}Relationship"))
        main = next((kind for kind in types if kind.endswith("/officeDocument")), "")
        self.relations_namespace = main.rpartition("/")[0]
        if not self.related("", "officeDocument"):
            raise damaged("it has no workbook part")

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._spellings

    def read(self, part: str) -> bytes:
        if part not in self:
            raise damaged(f"{part} is missing")
        return self._data[self._spellings[part.lower()]]

    def write(self, part: str, data: bytes) -> None:
        self._data[self._spellings.setdefault(part.lower(), part)] = data

    def tree(self, part: str) -> Element:
        """Return a part's root element. Changes to it are saved."""
        if part not in self._trees:
            root = parse(self.read(part))
            self._trees[part] = root, serialize(root)
        return self._trees[part][0]

    def relations(self, source: str) -> list[Relation]:
        if _relations_part(source) not in self:
            return []
        found = []
        for element in self.tree(_relations_part(source)).iterfind("{*}Relationship"):
            target = unquote(element.get("Target", "")).replace("\\", "/")
            part = posixpath.normpath(posixpath.join("/", posixpath.dirname(source), target)).lstrip("/")
            if element.get("TargetMode") != "External" and part in self:
                kind = element.get("Type").rpartition("/")[2]
                found.append(Relation(element.get("Id"), kind, self._spellings[part.lower()]))
        return found

    def related(self, source: str, *kinds: str) -> list[str]:
        return [relation.part for relation in self.relations(source) if relation.kind in kinds]

    def all_of(self, *kinds: str, below: str = "") -> list[str]:
        """Return every part of these kinds, wherever it hangs, or at any depth below one part."""
        return list(dict.fromkeys(found.part for found in self._walk(below, set()) if found.kind in kinds))

    def _walk(self, source: str, seen: set[str]) -> Iterator[Relation]:
        for relation in self.relations(source):
            yield relation
            if relation.part not in seen:
                seen.add(relation.part)
                yield from self._walk(relation.part, seen)

    def add(self, source: str, kind: str, name: str, content_type: str, data: bytes) -> Relation:
        """Add a part that hangs from `source`. A "{}" in `name` takes the first free number."""
        part = next(name.format(number) for number in count(1) if name.format(number) not in self)
        self.write(part, data)
        add_child(self.tree(_CONTENT_TYPES), "Override", PartName=f"/{part}", ContentType=content_type)
        target = posixpath.relpath(f"/{part}", f"/{posixpath.dirname(source)}")
        return Relation(
            self._relate(source, Type=f"{self.relations_namespace}/{kind}", Target=target), kind, part
        )

    def _relate(self, source: str, **attributes: str) -> str:
        """Add a relation, and return its id."""
        if _relations_part(source) not in self:
            self.write(_relations_part(source), _NO_RELATIONS)
        relations = self.tree(_relations_part(source))
        taken = {element.get("Id") for element in relations}
        new_id = next(f"rId{number}" for number in count(1) if f"rId{number}" not in taken)
        add_child(relations, "Relationship", Id=new_id, **attributes)
        return new_id

    def share(self, source: str, link: str, other: str) -> Relation:
        """Give another part the link out of the file that has an id in `source`."""
        [element] = (each for each in self.tree(_relations_part(source)) if each.get("Id") == link)
        new_id = self._relate(other, **{key: value for key, value in element.items() if key != "Id"})
        return Relation(new_id, element.get("Type").rpartition("/")[2], element.get("Target"))

    def copy_relations(self, source: str, copy: str, shared: tuple[str, ...]) -> None:
        """Give `copy` its own copies of all that hangs from `source`, apart from parts of the `shared` kinds."""
        if _relations_part(source) not in self:
            return
        self.write(_relations_part(copy), self._current(_relations_part(source)))
        elements = {element.get("Id"): element for element in self.tree(_relations_part(copy))}
        for relation in self.relations(source):
            part = relation.part
            if relation.kind not in shared:
                part = self._duplicate(relation.part)
                self.copy_relations(relation.part, part, shared)
            elements[relation.id].set(
                "Target", quote(posixpath.relpath(f"/{part}", f"/{posixpath.dirname(copy)}"))
            )

    def _duplicate(self, part: str) -> str:
        stem, suffix = posixpath.splitext(part)
        names = (f"{stem.rstrip('0123456789')}{number}{suffix}" for number in count(1))
        copy = next(name for name in names if name not in self)
        self.write(copy, self._current(part))
        types = self.tree(_CONTENT_TYPES)
        for override in types.findall("{*}Override"):
            if override.get("PartName").lower() == f"/{part}".lower():
                add_child(types, "Override", PartName=f"/{copy}", ContentType=override.get("ContentType"))
        return copy

    def _current(self, part: str) -> bytes:
        """Return a part with any changes to its tree."""
        return serialize(self._trees[part][0]) if part in self._trees else self.read(part)

    def point(self, element: Element, relation: Relation) -> None:
        element.set(f"{{{self.relations_namespace}}}id", relation.id)

    def drop(self, source: str, part: str) -> None:
        """Remove a part, and whatever hung from it alone."""
        before = {relation.part for relation in self._walk("", set())}
        ids = {relation.id for relation in self.relations(source) if relation.part == part}
        for element in list(self.tree(_relations_part(source))):
            if element.get("Id") in ids:
                remove(element)
        gone = before - {relation.part for relation in self._walk("", set())}
        gone |= set(map(_relations_part, gone))
        for name in gone:
            self._data.pop(self._spellings.pop(name.lower(), ""), None)
            self._trees.pop(name, None)
        for override in list(self.tree(_CONTENT_TYPES).iterfind("{*}Override")):
            if override.get("PartName").lstrip("/").lower() in map(str.lower, gone):
                remove(override)

    def save(self, target: Path | IO[bytes], compress: bool = True) -> None:
        for part, (root, before) in self._trees.items():
            if (now := serialize(root)) != before:
                self.write(part, now)
                self._trees[part] = root, now
        with ZipFile(target, "w", ZIP_DEFLATED if compress else ZIP_STORED, compresslevel=1) as archive:
            for part, data in self._data.items():
                archive.writestr(part, data)


def _relations_part(source: str) -> str:
    folder, name = posixpath.split(source)
    return posixpath.join(folder, "_rels", f"{name}.rels")
