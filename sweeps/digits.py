"""Writes the handwritten digits that scikit-learn ships (E. Alpaydin and C. Kaynak, 1998) as a directory of images."""

import sys
from pathlib import Path

from PIL import Image
from sklearn.datasets import load_digits

INK_LEVELS = 16

if __name__ == "__main__":
    digits = load_digits()
    for number, (ink, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        path = Path(sys.argv[1], str(label), f"{number:04}.png")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((ink * 255 / INK_LEVELS).round().astype("uint8")).save(path)
