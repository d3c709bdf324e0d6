"""Whether a file that was written again holds the same picture."""

from itertools import permutations

from tests.capture.photos import SYDNEY, photo
from uav_runtime.drone.capture.files import version_of


def continues(later, earlier):
    versions = [version_of(data, (len(data), 0)) for data in (later, earlier)]
    versions[0].data, versions[1].data = later, earlier
    return versions[0].continues(versions[1])


def test_a_geotag_leaves_it_the_same_picture():
    assert continues(photo(SYDNEY), photo())


def test_a_header_that_is_filled_in_last_leaves_it_the_same_picture():
    whole = photo(form="TIFF")
    assert continues(whole, whole[:4] + bytes(4) + whole[8:])


def test_jpegs_that_differ_only_in_their_first_block_are_different_pictures():
    flat = [photo(shade=shade) for shade in range(30)]
    assert not any(continues(later, earlier) for later, earlier in permutations(flat, 2))
