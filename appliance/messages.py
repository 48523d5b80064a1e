"""The JSON Schema of every message, for integrators."""

from typing import Any

from pydantic.json_schema import models_json_schema

from appliance.protocol.messages import FROM_APPLIANCE, FROM_HUB


def json_schema() -> dict[str, Any]:
    messages = (*FROM_APPLIANCE.values(), *FROM_HUB.values())
    _, schema = models_json_schema([(message, "validation") for message in messages], title="fundusbox messages")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
