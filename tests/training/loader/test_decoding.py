import io
import time
import urllib.request

import numpy as np
import pytest
from PIL import Image, ImageOps

import corrie
from corrie import Images
from corrie.training.loader.images import decode_image, image_shape
from corrie.training.loader.jpeg import decode_top

RED, BLUE = (250, 0, 0), (0, 0, 250)


def picture(width=120, height=60, mode="RGB", format="JPEG", **options):
    """Red on the left, blue on the right."""
    image = Image.new("RGB", (width, height), RED)
    image.paste(BLUE, (width // 2, 0, width, height))
    with io.BytesIO() as file:
        image.convert(mode).save(file, format, **options)
        return file.getvalue()


def decoded(images, content, seed=0):
    out = np.zeros(image_shape(images), np.uint8)
    decode_image(images, content, seed, out)
    return out.astype(int)


@pytest.fixture(params=["simplejpeg", "pillow"])
def _either_library(request, monkeypatch):
    if request.param == "pillow":
        monkeypatch.setattr("corrie.training.loader.images._fast_libraries", lambda: None)


@pytest.fixture(scope="module")
def photos(new_lake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number in range(23):
        (folder / f"{number}.jpg").write_bytes(picture(100 + number))
    (folder / "torn.jpg").write_bytes(picture(600, 600)[:2000])
    with new_lake() as lake:
        lake.branch("main").pack("photos", folder)
        yield lake.ref("main").dataset("photos")


@pytest.mark.usefixtures("_either_library")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"width": 1600, "height": 900},
        {"progressive": True},
        {"mode": "CMYK"},
        {"format": "WEBP"},
    ]
    + [{"format": "PNG", "mode": mode} for mode in ("RGBA", "P")],
)
def test_any_image_becomes_rgb_of_the_size_asked_for(options):
    pixels = decoded(Images((20, 30)), picture(**options))
    assert np.abs(pixels[:, :10] - RED).max() < 20
    assert np.abs(pixels[:, 20:] - BLUE).max() < 20


@pytest.mark.usefixtures("_either_library")
def test_a_photo_taken_sideways_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = decoded(Images(20, crop=None), picture(exif=exif))
    assert np.abs(pixels[:6] - RED).max() < 20
    assert np.abs(pixels[14:] - BLUE).max() < 20


def test_grey_and_16_bit_images_keep_their_brightness():
    for array, format in (
        (np.full((9, 9), 100, "u1"), "JPEG"),
        (np.full((9, 9), 25600, "u2"), "PNG"),
    ):
        with io.BytesIO() as file:
            Image.fromarray(array).save(file, format)
            assert (decoded(Images(4), file.getvalue()) == 100).all()


@pytest.mark.usefixtures("_either_library")
def test_real_photos_come_out_as_a_plain_pillow_resize_gives_them(data):
    for path in sorted((data / "images" / "sign-digits" / "7").glob("IMG_58[67]*")):
        plain = Image.open(path).convert("RGB")
        plain = np.asarray(ImageOps.exif_transpose(plain).resize((48, 48), Image.BILINEAR))
        assert np.abs(decoded(Images(48), path.read_bytes()) - plain).mean() < 3


@pytest.mark.parametrize(
    "options",
    [{}, {"subsampling": 0}, {"mode": "L"}, {"progressive": True}, {"restart_marker_rows": 1}],
)
def test_the_top_of_a_jpeg_has_the_pixels_of_the_whole(options):
    import simplejpeg

    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(203, 157, 3), dtype="u1"))
    with io.BytesIO() as file:
        noise.convert(options.get("mode", "RGB")).save(file, "JPEG", **options)
        data = memoryview(file.getvalue())
    is_plain = not options.keys() & {"progressive", "restart_marker_rows"}
    for shrink in (1, 2, 4, 8):
        whole = decode_top(simplejpeg, data, (203, 157), shrink, 203)
        assert whole.shape == (-(-203 // shrink), -(-157 // shrink), 3)
        for rows in (1, 100 // shrink, 177 // shrink):
            top = decode_top(simplejpeg, data, (203, 157), shrink, rows)
            assert (len(top) < len(whole)) == is_plain
            assert (top[:rows] == whole[:rows]).all()
    with pytest.raises(ValueError, match="Premature end"):
        decode_top(simplejpeg, data[:-500], (203, 157), 1, 20)


def test_random_crops_and_flips_follow_the_sample_whatever_the_rank_or_threads(photos):
    def images(epoch=0, **options):
        loader = photos.filter("[0-9]*").loader(4, decode=Images(8, "random", flip=True), **options)
        loader.set_epoch(epoch)
        return {k: i.tobytes() for b in loader for k, i in zip(b["key"], b["image"], strict=True)}

    whole = images(threads=1)
    assert images(rank=1, world_size=2, threads=3).items() < whole.items()
    assert sum(whole[key] != pixels for key, pixels in images(epoch=1).items()) > 12


def test_an_undecodable_sample_raises_with_its_key_or_is_skipped_and_counted(photos):
    with pytest.raises(corrie.CorruptDataError, match=r"torn\.jpg.*on_error"):
        list(photos.loader(8, decode=Images(8)))
    loader = photos.loader(8, decode=Images(8), on_error="skip")
    batches = list(loader)
    assert sorted(batch["image"].shape[0] for batch in batches) == [7, 8, 8]
    assert all(len(b["key"]) == len(b["label"]) == len(b["image"]) for b in batches)
    assert loader.stats().skipped == 1


def test_a_transform_gets_the_decoded_sample_and_its_results_are_stacked(photos):
    def transform(sample):
        return {"key": sample["key"], "x": sample["image"] / 255, "noise": sample["seed"] % 7}

    batch = next(iter(photos.filter("1*").loader(5, decode=Images(8), transform=transform)))
    assert (list(batch), batch["x"].shape, batch["noise"].shape) == (
        ["key", "x", "noise"],
        (5, 8, 8, 3),
        (5,),
    )
    with pytest.raises(corrie.InvalidInputError, match="must return a dict"):
        list(photos.loader(5, transform=len))


def test_the_verdict_names_what_is_slow(pets, new_proxy):
    def verdict(step=0.0, **options):
        loader = pets.filter("cat/*").loader(16, cache=False, **options)
        for _ in loader:
            time.sleep(step)
        return str(loader.stats())

    slow_store = {"endpoints": [new_proxy(delay=0.1).url], "connections": 1}
    assert verdict(step=0.3).startswith("The model is")
    assert verdict(transform=lambda sample: time.sleep(0.015) or sample, threads=1).startswith(
        "Decode is"
    )
    assert verdict(transform=dict, **slow_store).startswith("Storage is")


def test_prometheus_gets_the_figures_of_stats(photos):
    loader, server = photos.loader(8, cache=False), corrie.serve_metrics(0)
    list(loader)
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/metrics") as reply:
            text = reply.read().decode()
    finally:
        server.shutdown()
        server.server_close()
    labels, stats = f'data="photos",loader="{loader._meter.number}",rank="0"', loader.stats()
    assert f"corrie_loader_samples_total{{{labels}}} 24.0" in text
    assert f'corrie_loader_hits_total{{{labels},tier="store"}} {stats.hits["store"]}.0' in text
    assert f"corrie_loader_io_wait_seconds_total{{{labels}}} {stats.io_wait_seconds}" in text
    assert stats.latency_p99 >= stats.latency_p50 > 0
