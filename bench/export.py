"""Exports a model of torchvision, timm or transformers to ONNX, with batches of 1 and 8: `export.py timm/NAME FOLDER`.
Weights are seeded and random, since speed does not depend on them."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

TOKENS = 128


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """The architecture of all-MiniLM-L6-v2."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
        self.bert = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)

    def forward(self, tokens: Any, mask: Any) -> Any:
        return self.bert(tokens, mask).last_hidden_state


class Reader(torch.nn.Module):  # type: ignore[misc]
    """The head of a text recogniser."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(256, 256, 2, batch_first=True, bidirectional=True)
        self.classes = torch.nn.Linear(512, 97)

    def forward(self, features: Any) -> Any:
        return self.classes(self.lstm(features)[0]).softmax(-1)


def build(library: str, name: str) -> Any:
    if library == "timm":
        import timm

        return timm.create_model(name, exportable=True)
    if library == "torchvision":
        import torchvision

        options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
        return torchvision.models.get_model(name, **options)
    return Encoder() if name == "minilm" else Reader()


def sample(name: str, batch: int) -> dict[str, Any]:
    if name == "minilm":
        return {
            "tokens": torch.randint(30_000, (batch, TOKENS)),
            "mask": (torch.arange(TOKENS) < 100).long().repeat(batch, 1),
        }
    if name == "lstm":
        return {"features": torch.randn(batch, 40, 256)}
    patches = torch.nn.functional.interpolate(torch.randn(batch, 3, 14, 14), scale_factor=16)
    return {"image": patches + 0.2 * torch.randn(patches.shape)}


def main() -> None:
    library, name = sys.argv[1].split("/")
    torch.manual_seed(1)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model = build(library, name)
    # Untrained normalisations let the signal die away, and exporters drop scales of one and biases of zero.
    for key, values in model.named_parameters():
        if values.ndim == 1:
            values += 0.1 * torch.randn(values.shape) + 0.1 * key.endswith("gamma")
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    model.train()(*sample(name, 8).values())
    for batch, count in ((8, 1), (1, 8)):
        folder = Path(sys.argv[2]) / (name if batch == 1 else f"{name}_x{batch}")
        (folder / "samples").mkdir(parents=True, exist_ok=True)
        for i in range(count):
            np.savez(folder / "samples" / f"{i}.npz", **{key: x.numpy() for key, x in sample(name, batch).items()})
        inputs = sample(name, batch)
        names = {"input_names": list(inputs), "output_names": ["result"]}
        torch.onnx.export(
            model.eval(), tuple(inputs.values()), folder / "model.onnx", opset_version=17, dynamo=False, **names
        )


if __name__ == "__main__":
    main()
