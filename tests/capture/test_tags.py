"""Every common way of writing a geotag or a time."""

import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL.PngImagePlugin import PngInfo
from PIL.TiffImagePlugin import IFDRational

from tests.capture.photos import SYDNEY, exif_of, photo
from uav_runtime.drone.capture.containers import looks_unfinished, may_have_metadata
from uav_runtime.drone.capture.identity import picture_id
from uav_runtime.drone.capture.tags import read_tags

ALPS = {1: "N", 2: (46.0, 30.0, 36.0), 3: "E", 4: (7.0, 31.0, 12.0)}
NAMESPACES = (
    'xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" '
    'xmlns:sensefly="http://ns.sensefly.com/sensefly/1.0/"'
)


def xmp(attributes="", elements=""):
    return (
        '<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description {NAMESPACES} {attributes}>{elements}</rdf:Description>"
        '</rdf:RDF></x:xmpmeta>  <?xpacket end="w"?>\0'
    ).encode()


def png_with_text(keyword, text, international=False):
    info = PngInfo()
    (info.add_itxt if international else info.add_text)(keyword, text, zip=True)
    return photo(form="PNG", pnginfo=info)


def png_with_exif_at_its_end():
    plain, chunk = photo(form="PNG"), b"eXIf" + exif_of(ALPS).tobytes()[6:]
    return plain[:-12] + (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + plain[-12:]


XMP_ALPS = xmp('exif:GPSLatitude="46,30.6N" exif:GPSLongitude="7,31,12E"')
NOTHING = IFDRational(0, 0)
WAYS = {
    **{form: photo(ALPS, form=form) for form in ("JPEG", "PNG", "WEBP", "TIFF")},
    "PNG, after the pixels": png_with_exif_at_its_end(),
    "PNG, by ImageMagick": png_with_text("Raw profile type exif", f"\nexif\n 99\n{exif_of(ALPS).tobytes().hex()}\n"),
    "decimal degrees": photo(ALPS | {2: (46.51, 0.0, 0.0), 4: (7.52, 0.0, 0.0)}),
    "decimal minutes, and 0/0": photo(ALPS | {2: (46.0, 30.6, NOTHING), 4: (7.0, 31.2, NOTHING)}),
    "one number": photo(ALPS | {2: 46.51, 4: 7.52}),
    "words": photo(ALPS | {1: "north", 3: "East"}),
    "XMP in JPEG": photo(xmp=XMP_ALPS),
    "XMP in WebP": photo(form="WEBP", xmp=XMP_ALPS),
    "XMP in PNG": png_with_text("XML:com.adobe.xmp", XMP_ALPS.decode(), international=True),
    "XMP in TIFF": photo(form="TIFF", tiffinfo={700: XMP_ALPS}),
    "DJI's XMP": photo({0: b"\0\0\0\0"}, xmp=xmp('drone-dji:GpsLatitude="+46.51" drone-dji:GpsLongtitude="+7.52"')),
    "senseFly's XMP": photo(
        xmp=xmp(elements="<sensefly:Latitude>46.51</sensefly:Latitude><sensefly:Longitude>7.52</sensefly:Longitude>")
    ),
    "DJI's V": photo(ALPS | {9: "V"}, make="DJI"),
    "DJI's V on a Hasselblad": photo(ALPS | {9: "V"}, make="Hasselblad", xmp=xmp('drone-dji:GpsStatus="Invalid"')),
    "damaged XMP beside sound EXIF": photo(ALPS, xmp=b"<x:xmpmeta <"),
}
UNUSABLE = {
    "Panasonic's V": photo(ALPS | {9: "V"}, make="Panasonic"),
    "0, 0": photo(ALPS | {2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}, make="DJI"),
    "past the pole": photo(ALPS | {2: (95.0, 0.0, 0.0)}),
    "no hemisphere": photo({2: ALPS[2], 4: ALPS[4]}),
    "no longitude": photo({1: "N", 2: ALPS[2]}),
    "another datum": photo(ALPS | {18: "TOKYO"}),
    "words in XMP": photo(xmp=xmp('exif:GPSLatitude="near the hut" exif:GPSLongitude="7,31,12E"')),
    "damaged XMP": photo(xmp=XMP_ALPS[:-60]),
    "damaged EXIF": photo(ALPS).replace(b"MM\0*", b"MM\0?"),
    "a map, not a photograph": photo(form="TIFF", tiffinfo={34735: (1, 1, 0, 0)}),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_geotag_is_read(way):
    position = read_tags(memoryview(WAYS[way])).position
    assert (position.lat_deg, position.lon_deg) == pytest.approx((46.51, 7.52))
    assert may_have_metadata(WAYS[way])


@pytest.mark.parametrize("way", UNUSABLE)
def test_a_geotag_that_cannot_be_used_is_not_taken_for_no_geotag(way):
    assert read_tags(UNUSABLE[way])[:2] == (None, True)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM"])
def test_a_picture_with_no_geotag_has_none(form):
    assert read_tags(photo(form=form))[:3] == (None, False, None)


def test_an_empty_block_of_exif_is_no_geotag():
    assert not read_tags(photo(exif=exif_of().tobytes())).geotagged
    assert not read_tags(photo({0: b"\2\3\0\0"})).geotagged


def test_the_south_and_west_are_negative():
    position = read_tags(photo(xmp=xmp('drone-dji:GpsLatitude="-33.5" exif:GPSLongitude="70,30W"'))).position
    assert (position.lat_deg, position.lon_deg) == (-33.5, -70.5)


def test_both_clocks_and_the_heights_are_read():
    camera = {0x9003: "2027:01:02 12:02:03", 0x9011: "+11:00", 0x9291: "25"}
    position, _, camera_s, *_ = read_tags(photo(SYDNEY, camera, xmp=xmp('drone-dji:RelativeAltitude="+60.10"')))
    assert (position.gps_time_s, camera_s) == (1798851723, 1798851723.25)
    assert (position.lat_deg, position.alt_msl_m, position.height_m) == pytest.approx((-33.86, 120.5, 60.1))


@pytest.mark.parametrize("unset", ["0000:00:00 00:00:00", "    :  :     :  :  ", ""])
def test_an_unset_time_is_none(unset):
    assert read_tags(photo(camera={0x9003: unset})).camera_s is None


def test_a_picture_keeps_its_id_when_it_is_geotagged_but_not_when_it_is_taken_again():
    def identity(data, modified_ns=0):
        return picture_id(data, read_tags(data), modified_ns)

    noon = {0x9003: "2027:01:02 12:00:00"}
    assert identity(photo(camera=noon), 1) == identity(photo(ALPS, noon), 2) != identity(photo(ALPS, noon, shade=1))
    assert identity(photo(), 1) != identity(photo(), 2)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "BMP", "WEBP"])
def test_a_picture_cut_short_looks_unfinished(form):
    data = photo(SYDNEY, form=form)
    assert not looks_unfinished(data)
    assert not looks_unfinished(data + b"a maker's trailer")
    assert all(looks_unfinished(data[:length]) for length in [0, *range(8, len(data) - 1, 13)])


@given(st.sampled_from(list(WAYS)), st.integers(0, 400), st.binary(min_size=1, max_size=8))
def test_damaged_tags_give_a_real_place_or_none(way, at, noise):
    data = bytearray(WAYS[way])
    data[at : at + len(noise)] = noise
    position = read_tags(bytes(data)).position
    assert position is None or (abs(position.lat_deg) <= 90 and abs(position.lon_deg) <= 180)
