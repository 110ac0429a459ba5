"""fastai's `fine_tune`, with the defaults of its quick start. Run it in an environment with fastai and timm.

python benchmarks/peers/run_fastai.py DATA OUT [--model NAME] [--size PX] [--epochs N]
"""

import argparse
from pathlib import Path

from fastai.vision.all import ImageDataLoaders, Resize, error_rate, get_image_files, vision_learner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="convnext_tiny.fb_in22k")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    loaders = ImageDataLoaders.from_folder(
        options.data / "train", valid_pct=0.2, seed=0, item_tfms=Resize(options.size)
    )
    learner = vision_learner(loaders, options.model, metrics=error_rate)
    learner.fine_tune(options.epochs)
    test_loader = loaders.test_dl(get_image_files(options.data / "test"), with_labels=True)
    _, test_error = learner.validate(dl=test_loader)
    options.out.mkdir(parents=True)
    (options.out / "results.csv").write_text(f"name,accuracy\nshipped,{1 - test_error}\n")


if __name__ == "__main__":
    main()
