import pytest
from shots import enhance, exiftool, shoot
from simulate import exif_tags

from burstzoom.core import exif
from burstzoom.core.tags import BYTE, Tag
from burstzoom.files.write.layout import is_as_written
from burstzoom.files.xmp import XMP_TAG, encode_xmp, parse_xmp, read_xmp

QUICK = {"deblur": 0, "crop": (0, 0, 32, 32)}


def packet(attributes, elements=""):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
    <rdf:Description xmlns:xap="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
     xmlns:aux="http://ns.adobe.com/exif/1.0/aux/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
     xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" {attributes}>{elements}</rdf:Description>
    </rdf:RDF></x:xmpmeta>"""


EMBEDDED = packet('xap:Rating="1" xap:Label="Red" aux:Lens="Old 50mm" aux:SerialNumber="private"')
SIDECAR = packet(
    'exif:GPSLatitude="33,51.0S" crs:RawFileName="private"',
    """<xap:Rating>4</xap:Rating><dc:title><rdf:Alt><rdf:li xml:lang="de">Hafen</rdf:li>
    <rdf:li xml:lang="x-default">Zoë &amp; &lt;/x&gt; {"frames": [</rdf:li></rdf:Alt></dc:title>
    <dc:subject><rdf:Bag><rdf:li>sea</rdf:li><rdf:li>港</rdf:li></rdf:Bag></dc:subject>""",
)


@pytest.mark.parametrize(("name", "gps"), [("a.tif", True), ("a.png", True), ("a.jpg", False), ("a.dng", False)])
def test_rating_label_title_keywords_and_lens_are_carried_and_no_more(tmp_path, name, gps):
    details = {code: tag for code, tag in exif_tags()[exif.EXIF_DIRECTORY].items() if code != exif.LENS_MODEL}
    (path,) = shoot(tmp_path, 1, tags={XMP_TAG: Tag(BYTE, EMBEDDED.encode()), exif.EXIF_DIRECTORY: details})
    path.with_suffix(".xmp").write_text(SIDECAR, "utf-8")
    result = enhance(path, tmp_path / "out" / name, gps=gps, **QUICK).path
    data = result.read_bytes()
    assert b"private" not in data and (b"GPSLatitude" in data) == gps
    assert read_xmp(result)["xmp:Rating"] == ["4"] and is_as_written(result)
    expected = {"Rating": 4, "Label": "Red", "Title": 'Zoë & </x> {"frames": [', "Subject": ["sea", "港"]}
    assert (expected | {"LensModel": "Old 50mm"}).items() <= exiftool(result).items()
    result.write_bytes(data.replace(b'rdf:about=""', b"rdf:about=''"))  # as an editor rewrites a packet in place
    assert not is_as_written(result)


def test_garbled_xmp_and_entities_give_nothing_and_many_keywords_fit_a_jpeg():
    assert not parse_xmp(SIDECAR.replace("</dc:title>", "").encode())
    assert not parse_xmp(b'<!DOCTYPE x [<!ENTITY a "b">]>' + packet("", "<xap:Label>&a;</xap:Label>").encode())
    assert 50_000 < len(encode_xmp({"dc:subject": ["keyword"] * 9999})) < 65_000
