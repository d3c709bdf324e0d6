"""Export real models to ONNX, and record what their makers' own code says about some pictures.

    python export_makers.py FOLDER PICTURE...

Needs torch, torchvision, timm, transformers, ultralytics, onnx and onnxscript, in an environment of its own.
test_makers.py reads the folder.
"""

import json
import shutil
import sys
from pathlib import Path


def resnet(folder, images):
    import timm
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), folder / "resnet18.onnx")
    labels = timm.data.ImageNetInfo().label_descriptions()
    (folder / "imagenet.txt").write_text("\n".join(labels), encoding="utf-8")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for image in images:
        scores, classes = model(transform(image)[None]).softmax(1)[0].topk(5)
        yield [{"label": labels[c], "score": s} for s, c in zip(scores.tolist(), classes.tolist(), strict=True)]


def detr(folder, images):
    import torch
    from transformers import AutoImageProcessor, DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    torch.onnx.export(
        model,
        (torch.zeros(1, 3, 800, 1066),),
        folder / "detr.onnx",
        dynamo=False,
        input_names=["pixel_values"],
        output_names=["logits", "pred_boxes"],
        dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
    )
    model.eval().config.to_json_file(folder / "detr.json")
    processor = AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    for image in images:
        outputs = model(**processor(images=image, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, threshold=0.5, target_sizes=[image.size[::-1]])
        rows = zip(*(found[key].tolist() for key in ("labels", "scores", "boxes")), strict=True)
        yield [{"label": model.config.id2label[c], "score": score, "box": box} for c, score, box in rows]


def yolo(folder, images):
    """YOLO11n with random weights, which is enough to check its layout, metadata, letterbox and suppression."""
    import torch
    from torchvision.transforms.functional import pil_to_tensor
    from ultralytics import YOLO

    torch.manual_seed(0)
    model = YOLO("yolo11n.yaml")
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    pixels = torch.stack([pil_to_tensor(image.resize((640, 640))) / 255 for image in images])
    model.model.train()(pixels)  # scales the activations, so that the outputs depend on the picture
    for branch in model.model.model[-1].cv3:
        branch[-1].bias.fill_(-3.5)
    exported = YOLO(shutil.move(model.export(format="onnx", simplify=False), folder / "yolo11n.onnx"), task="detect")
    for image in images:
        (found,) = exported.predict(image, verbose=False)
        rows = found.boxes.data.tolist()
        yield [{"label": found.names[int(c)], "score": score, "box": box} for *box, score, c in rows]


def main(folder, pictures):
    import torch
    from PIL import Image, ImageOps

    folder.mkdir(parents=True, exist_ok=True)
    originals = {path.name: Image.open(shutil.copyfile(path, folder / path.name)).convert("RGB") for path in pictures}
    # OpenCV and Pillow shrink a picture differently, and random weights magnify that. So YOLO's are shrunk first.
    small = {f"{name}.png": ImageOps.contain(image, (640, 640)) for name, image in originals.items()}
    for name, image in small.items():
        image.save(folder / name)
    for maker, images in [(resnet, originals), (detr, originals), (yolo, small)]:
        with torch.no_grad():
            answers = dict(zip(images, maker(folder, list(images.values())), strict=True))
        (folder / f"{maker.__name__}-answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
