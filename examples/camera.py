"""Finds faces in a camera's NV12 frames, then each face's landmarks, and draws them.

    python -m examples.camera faces.png

Frames go through queues into two of MediaPipe's models, which share one pool of threads and 16 MiB. A
photograph that pans stands in for the camera. It needs pillow and scikit-image, and downloads the models.
"""

import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import lite
from tools.zoo import samples, tflite

WIDTH, HEIGHT, FRAMES = 640, 480, 6
BUDGET = 16 << 20
CAMERA = lite.Preprocess("nv12", width=WIDTH, height=HEIGHT, full_range=True)
WHOLE_FRAME = CAMERA.replace(resize="letterbox", mean=127.5, scale=1 / 127.5)
ONE_FACE = CAMERA.replace(scale=1 / 255, per_run=True)

# The detector scores boxes around these points of its 128 x 128 image: 2 in every cell of 8, then 6 of 16.
ANCHORS = np.array(
    [
        (x, y)
        for cell, boxes in ((8, 2), (16, 6))
        for y in range(cell // 2, 128, cell)
        for x in range(cell // 2, 128, cell)
        for _ in range(boxes)
    ]
)


class Face(NamedTuple):
    frame: NDArray[np.uint8]
    box: NDArray[Any]  # left, top, right, bottom
    crop: lite.Preprocess


def camera(photo: Path) -> Iterator[NDArray[np.uint8]]:
    with Image.open(photo) as picture:
        scene = picture.resize((800, 800)).convert("YCbCr")
    for number in range(FRAMES):
        pixels = np.asarray(scene.crop((30 * number, 8 * number, 30 * number + WIDTH, 8 * number + HEIGHT)))
        yield np.concatenate([pixels[..., 0], pixels[::2, ::2, 1:].reshape(HEIGHT // 2, WIDTH)])


def best_box(detections: dict[str, NDArray[Any]]) -> NDArray[Any]:
    scores = detections["classificators"].ravel()
    if scores.max() < 0:
        raise LookupError("There is no face in the frame.")
    x, y, width, height = detections["regressors"][0, scores.argmax(), :4]
    centre, half = ANCHORS[scores.argmax()] + (x, y), np.array([width, height]) / 2
    return np.concatenate([centre - half, centre + half])


def around(box: NDArray[Any]) -> tuple[int, int, int, int]:
    """The square that the landmark model expects: half as large again as the face."""
    side = min(int(1.5 * max(box[2:] - box[:2])), HEIGHT)
    x, y = np.clip((box[:2] + box[2:] - side) / 2, 0, (WIDTH - side, HEIGHT - side))
    return int(x), int(y), side, side


def drawn(face: Face, landmarks: NDArray[Any]) -> Image.Image:
    chroma = face.frame[HEIGHT:].reshape(HEIGHT // 2, WIDTH // 2, 2).repeat(2, 0).repeat(2, 1)
    pixels = np.dstack([face.frame[:HEIGHT], chroma])
    picture = Image.frombytes("YCbCr", (WIDTH, HEIGHT), pixels.tobytes()).convert("RGB")
    draw = ImageDraw.Draw(picture)
    draw.rectangle(face.box.tolist(), outline="yellow", width=3)
    for x, y in landmarks.tolist():
        draw.ellipse((x - 1, y - 1, x + 1, y + 1), fill="lime")
    return picture


def main(target: Path, photo: Path) -> list[NDArray[Any]]:
    """Returns the landmarks of each frame that has a face, in the frame's pixels."""
    detector = lite.convert(tflite.path("face_detection_short_range"), preprocess=WHOLE_FRAME)
    marker = lite.convert(tflite.path("face_landmark"), preprocess=ONE_FACE)
    (detector_view,) = lite.get_preprocess(detector).values()
    ((marker_input, marker_view),) = lite.get_preprocess(marker).items()

    def crop_the_face(detected: lite.Message) -> lite.Message:
        frame, (box,) = detected.attachment, detector_view.boxes_to_frame([best_box(detected.data)])
        face = Face(frame, box, ONE_FACE.replace(crop=around(box)))
        inputs = {marker_input: frame[None], f"{marker_input}_settings": [face.crop]}
        return lite.Message(detected.id, inputs, attachment=face)

    frames, detections, results = lite.Queue(2), lite.Queue(2), lite.Queue(2)

    def film() -> None:
        try:
            for number, frame in enumerate(camera(photo)):
                frames.put(lite.Message(number, frame[None], attachment=frame))
        finally:
            frames.close()  # each stage ends after its last answer

    sheet, found = Image.new("RGB", (3 * WIDTH, FRAMES // 3 * HEIGHT)), []
    with lite.Executor(lite.Context(memory_limit=BUDGET)) as executor:
        executor.serve(executor.load(detector), frames, detections)
        executor.serve(
            executor.load(marker), detections, results, prepare=crop_the_face, rename={"conv2d_21": "mesh"}
        )
        threading.Thread(target=film).start()
        for place, answer in enumerate(results):
            if answer.error:
                print(f"Frame {answer.id}: {answer.error}")
                continue
            face = answer.attachment
            found.append(marker_view.points_to_frame(answer.data["mesh"].reshape(-1, 3)[:, :2], face.crop))
            sheet.paste(drawn(face, found[-1]), (place % 3 * WIDTH, place // 3 * HEIGHT))
            print(f"Frame {answer.id}: a face at {face.box.round().tolist()}")
        print(f"Both models ran in {executor.memory_usage(peak=True).total:,} of {BUDGET:,} bytes.")
    sheet.save(target)
    return found


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "faces.png"), samples.photo("astronaut"))
