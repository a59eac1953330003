"""The usual way to serve a model: FastAPI over onnxruntime. ONNX_MODEL names the file."""

import os

import numpy
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["ONNX_MODEL"], options)
app = FastAPI()


class Rows(BaseModel):
    rows: list[dict[str, list[float]]]


@app.post("/predict")
async def predict(body: Rows):
    (probabilities, *_) = session.run(None, {"x": numpy.array([row["x"] for row in body.rows], numpy.float32)})
    return {"predictions": [{"label": int(row.argmax()), "probabilities": row.tolist()} for row in probabilities]}
