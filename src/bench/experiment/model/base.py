"""What all the frozen models share."""

import re

from pydantic import BaseModel, ConfigDict

PLACEHOLDER = re.compile(r"<secret [0-9a-f]{16}>")  # stands for a secret, which is never frozen


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)
