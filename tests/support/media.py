"""Small images and sounds, as files' bytes."""

import io
import wave

from PIL import Image


def image_file(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def plain_image(colour, size=(8, 8)):
    return image_file(Image.new("RGB", size, colour))


def silence(seconds):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(int(16_000 * seconds)))
    return file.getvalue()
