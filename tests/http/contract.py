"""Holds replies against an OpenAPI document. It knows only those words of JSON Schema that reply schemas use.

It is stricter than JSON Schema. The document lets a later release add fields, but this release must declare each one
that it sends: an object has only its `properties`, unless it has `additionalProperties` too.
"""

import re

TYPES = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}

# Any reply may have these, so the document does not list them.
GENERAL_HEADERS = {
    *("Date", "Connection", "Content-Type", "Content-Length", "Transfer-Encoding", "Cache-Control"),
    *("X-Content-Type-Options", "Content-Security-Policy", "Referrer-Policy"),
}


class Contract:
    def __init__(self, document):
        self.document = document
        self.patterns = [(self.pattern_of(path), methods) for path, methods in document["paths"].items()]

    @staticmethod
    def pattern_of(path):
        return re.compile(re.sub(r"\{\w+\}", "[^/]+", re.sub(r"\{(name|file)\}$", ".+", path)))

    def follow(self, node):
        if "$ref" not in node:
            return node
        target = self.document
        for key in node["$ref"].split("/")[1:]:
            target = target[key]
        return target

    def faults(self, value, schema, where):
        schema = self.follow(schema)
        if "anyOf" in schema:
            tries = [list(self.faults(value, option, where)) for option in schema["anyOf"]]
            yield from tries[0] if all(tries) else []
            return
        names = schema.get("type", list(TYPES))
        if not any(type(value) in TYPES[name] for name in ([names] if isinstance(names, str) else names)):
            yield f"{where} is {value!r:.60}, not {names}"
        elif value not in schema.get("enum", [value]):
            yield f"{where} is {value!r:.60}, not one of {schema['enum']}"
        elif isinstance(value, list):
            for index, item in enumerate(value[:200]):
                yield from self.faults(item, schema.get("items", {}), f"{where}/{index}")
        elif isinstance(value, dict):
            yield from (f"{where} lacks {key}" for key in schema.get("required", []) if key not in value)
            for key, member in value.items():
                inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
                if isinstance(inner, dict):
                    yield from self.faults(member, inner, f"{where}/{key}")
                elif not inner:
                    yield f"{where}/{key} is not declared"

    def check(self, method, path, response):
        methods = next((methods for pattern, methods in self.patterns if pattern.fullmatch(path.split("?")[0])), {})
        if method.lower() not in methods:
            return
        described = methods[method.lower()]["responses"].get(str(response.status))
        assert described, f"{method} {path} gave {response.status}, which the OpenAPI document does not list"
        undeclared = set(response.headers) - GENERAL_HEADERS - set(self.follow(described).get("headers", {}))
        assert not undeclared, f"{method} {path} has headers that the OpenAPI document does not list: {undeclared}"
        media_type = response.headers.get("Content-Type", "")
        if media_type.endswith("json"):
            schema = self.follow(described)["content"][media_type]["schema"]
            faults = list(self.faults(response.json, schema, "reply"))
            assert not faults, f"{method} {path} breaks api/schemas.json: {faults[:5]}"
