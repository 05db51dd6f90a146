"""XMP: what a photographer has said of a frame. Only a fixed list of fields is read, and only as text."""

from contextlib import suppress
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import tifffile

Xmp = dict[str, list[str]]  # the values of each field, by its name with the usual prefix
XMP_TAG = 700
LENS_FIELDS = ("exifEX:LensModel", "aux:Lens")
GPS_FIELDS = ("exif:GPSLatitude", "exif:GPSLongitude", "exif:GPSAltitude", "exif:GPSAltitudeRef")

_LISTS = {"dc:title": "Alt", "dc:subject": "Bag", "lr:hierarchicalSubject": "Bag"}
_FIELDS = ("xmp:Rating", "xmp:Label", *LENS_FIELDS, *GPS_FIELDS, *_LISTS)
_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "exifEX": "http://cipa.jp/exif/1.0/",
}
_SEARCHED_BYTES, _MAX_SIDECAR_BYTES = 2**21, 2**25
_MAX_WRITTEN_BYTES = 60_000  # a JPEG's segment holds 64 KiB


def read_xmp(path: Path) -> Xmp:
    """A frame's own fields, overruled by IMG_1.xmp and then by IMG_1.CR3.xmp. What is garbled is left out."""
    fields = parse_xmp(embedded_packet(path))
    for name in (stem + suffix for stem in (path.stem, path.name) for suffix in (".XMP", ".xmp")):
        with suppress(OSError, UnicodeError):
            if (sidecar := path.with_name(name)).is_file() and sidecar.stat().st_size < _MAX_SIDECAR_BYTES:
                data = sidecar.read_bytes()
                fields |= parse_xmp(data.decode("utf-16").encode() if data[:2] in (b"\xff\xfe", b"\xfe\xff") else data)
    return fields


def embedded_packet(path: Path) -> bytes:
    """From a TIFF's tag. JPEG, PNG, CR3 and RAF keep it as plain text near their start."""
    with suppress(Exception), tifffile.TiffFile(path) as file:  # it raises all sorts on other files
        tag = file.pages.first.tags.get(XMP_TAG)
        file.filehandle.seek(tag.valueoffset if tag else 0)
        return _root(file.filehandle.read(tag.valuebytecount if tag else 0))
    with suppress(OSError), path.open("rb") as start:
        return _root(start.read(_SEARCHED_BYTES))
    return b""


def parse_xmp(packet: bytes) -> Xmp:
    try:
        root = ElementTree.fromstring(_root(packet))
    except ElementTree.ParseError:
        return {}
    fields = {}
    for description in root.findall("rdf:RDF/rdf:Description", _NAMESPACES) or root:
        for name in _FIELDS:
            prefix, local = name.split(":")
            items = description.findall(f"{name}/*/rdf:li", _NAMESPACES) or description.findall(name, _NAMESPACES)
            items.sort(key=lambda item: "x-default" not in item.attrib.values())
            texts = [description.get(f"{{{_NAMESPACES[prefix]}}}{local}"), *(item.text for item in items)]
            if values := [" ".join(each.split()) for each in texts if each and each.strip()]:
                fields[name] = values if _LISTS.get(name) == "Bag" else values[:1]
    return fields


def encode_xmp(fields: Xmp) -> bytes:
    """A packet, or nothing if there is nothing to say. Keywords that would not fit a JPEG are left out."""
    body, room = "", _MAX_WRITTEN_BYTES
    for name in filter(fields.get, _FIELDS):
        kind, text = _LISTS.get(name), ""
        item = {"Alt": '<rdf:li xml:lang="x-default">{}</rdf:li>', "Bag": "<rdf:li>{}</rdf:li>"}.get(kind or "", "{}")
        for value in (item.format(escape(each, quote=False)) for each in fields[name]):
            if len(value.encode()) <= room:
                text, room = text + value, room - len(value.encode())
        if text:
            body += f"<{name}><rdf:{kind}>{text}</rdf:{kind}></{name}>" if kind else f"<{name}>{text}</{name}>"
    namespaces = " ".join(f'xmlns:{prefix}="{address}"' for prefix, address in _NAMESPACES.items())
    packet = (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        f'<rdf:RDF {namespaces}><rdf:Description rdf:about="">{body}</rdf:Description></rdf:RDF>'
        '</x:xmpmeta><?xpacket end="w"?>'
    )
    return packet.encode() if body else b""


def _root(data: bytes) -> bytes:
    """The root element alone. That leaves any DOCTYPE behind, and with it all entities."""
    for name in (b"x:xmpmeta", b"x:xapmeta", b"rdf:RDF"):
        if 0 <= (start := data.find(b"<" + name)) < (end := data.find(b"</" + name + b">", start)):
            return data[start : end + len(name) + 3]
    return b""
