"""The safetensors format, for files that are right and files that are not."""

import json
import struct
import zlib


def join(header, data=b""):
    """`header` is a dict, or bytes that are used as they are."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def split(content):
    """Returns the header and the data."""
    end = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:end]), content[end:]


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": list(shape), "data_offsets": [begin, end]}


def encode(tensors, metadata=None):
    """From {name: (dtype, shape, bytes)}."""
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, (dtype, shape, content) in tensors.items():
        header[name] = entry(dtype, shape, len(data), len(data) + len(content))
        data += content
    return join(header, data)


def decode(content):
    """Returns what encode() takes."""
    header, data = split(content)
    metadata = header.pop("__metadata__", None)
    tensors = {name: (it["dtype"], it["shape"], data[slice(*it["data_offsets"])]) for name, it in header.items()}
    return tensors, metadata


def with_checksum(tensors, metadata):
    """What a liar would do, so that only the other checks stand in the way."""
    metadata = {key: text for key, text in metadata.items() if key != "traind_checksum"}
    total = sum(zlib.crc32(f"{key}\0{text}\0".encode()) for key, text in metadata.items())
    for name, (dtype, shape, content) in tensors.items():
        total += zlib.crc32(f"{name}\0{dtype}\0{shape}\0".encode() + content)
    return encode(tensors, {**metadata, "traind_checksum": f"{total % 2**32:08x}"})
