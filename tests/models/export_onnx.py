"""Exports or downloads the models of test_onnx_models.py, each with what its own library makes of one picture."""

import json
import os
import shutil
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("AVOCET_CACHE", Path.home() / ".cache/avocet")) / "onnx-models"
PICTURE = FOLDER / "picture.png"
WIDE_PICTURE = FOLDER / "wide.png"  # its centre crop falls on whole pixels, before and after it is resized
os.environ.update(YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(FOLDER))


def draw_picture():
    """Seeded overlapping shapes, wider than high."""
    from PIL import Image, ImageDraw

    random = np.random.default_rng(1)
    picture = Image.new("RGB", (500, 375), (90, 140, 200))
    for i in range(60):
        x, y, width, height = (int(v) for v in random.integers((0, 0, 10, 10), (450, 330, 160, 160)))
        draw = ImageDraw.Draw(picture)
        color = tuple(int(v) for v in random.integers(0, 256, 3))
        (draw.ellipse if i % 2 else draw.rectangle)((x, y, x + width, y + height), fill=color)
    picture.save(PICTURE)
    picture.resize((576, 384)).save(WIDE_PICTURE)


def export_yolo(name, folder):
    """With seeded weights, and normalisations fitted to the picture so that the signal reaches the head."""
    import torch
    from PIL import Image
    from ultralytics import YOLO

    torch.manual_seed(1)
    yolo = YOLO(f"{name}.yaml")
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            # Activations then stay nearly linear. Otherwise an untrained network is chaotic.
            layer.bias.data.fill_(2)
    pixels = np.full((256, 320, 3), 114 / 255, np.float32)
    pixels[8:-8] = np.asarray(Image.open(PICTURE).resize((320, 240), Image.BILINEAR)) / 255
    with torch.no_grad():
        yolo.model.train()(torch.from_numpy(pixels).permute(2, 0, 1)[None])
        for branch in yolo.model.model[-1].cv3:
            branch[-1].weight -= branch[-1].weight.mean(1, keepdim=True)
            branch[-1].bias.fill_(-4)
    os.chdir(folder)
    for dynamic in (True, False):
        path = yolo.export(format="onnx", imgsz=(256, 320), dynamic=dynamic, simplify=False)
        shutil.move(path, "open.onnx" if dynamic else "model.onnx")
    boxes = YOLO("model.onnx", task="detect").predict(PICTURE, imgsz=(256, 320), conf=0.05, verbose=False)[0].boxes
    return boxes.data.tolist()


def export_transformer(repository, head, outputs, sides, folder):
    import torch
    import transformers
    from huggingface_hub import hf_hub_download
    from PIL import Image

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = getattr(transformers, head).from_pretrained(repository)

        def forward(self, pixel_values):
            results = self.model(pixel_values=pixel_values)
            return tuple(results[name] for name in outputs)

    for name in ("config.json", "preprocessor_config.json"):
        shutil.copy(hf_hub_download(repository, name), folder)
    model = Outputs().eval()
    axes = {"pixel_values": {0: "batch"} if sides else {0: "batch", 2: "height", 3: "width"}}
    sample = torch.zeros(1, 3, *(sides or (96, 128)))
    names = {"input_names": ["pixel_values"], "output_names": outputs, "dynamic_axes": axes}
    with torch.no_grad():
        torch.onnx.export(model, (sample,), folder / "model.onnx", opset_version=17, dynamo=False, **names)
        if not sides:
            return None
        processor = transformers.AutoImageProcessor.from_pretrained(repository)
        pixels = processor(Image.open(WIDE_PICTURE), return_tensors="pt")
        best = model(pixels["pixel_values"])[0][0].softmax(0).topk(3)
    return [[model.model.config.id2label[int(i)], float(score)] for score, i in zip(*best, strict=True)]


def download_minilm(folder):
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder)


CLASSIFIER = ("AutoModelForImageClassification", ["logits"], (224, 224))
MODELS = {
    "minilm": download_minilm,
    "yolov8n": lambda folder: export_yolo("yolov8n", folder),
    "yolov5n": lambda folder: export_yolo("yolov5n", folder),
    "resnet50": lambda folder: export_transformer("microsoft/resnet-50", *CLASSIFIER, folder),
    "detr": lambda folder: export_transformer(
        "facebook/detr-resnet-50", "AutoModelForObjectDetection", ["logits", "pred_boxes"], None, folder
    ),
    "vit": lambda folder: export_transformer("google/vit-base-patch16-224", *CLASSIFIER, folder),
}

if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    draw_picture()
    for model_name, export in MODELS.items():
        expected = FOLDER / model_name / "expected.json"
        if not expected.exists():
            expected.parent.mkdir(exist_ok=True)
            expected.write_text(json.dumps(export(expected.parent)))
