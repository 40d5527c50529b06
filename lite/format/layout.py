"""What the reader and the writer of .lite files agree on."""

import numpy as np

from lite.format.generated import model_generated as schema
from lite.ops.elementwise import DTYPES

IDENTIFIER = b"LITE"
FORMAT_VERSION = 1

TYPE_CODES: dict["np.dtype[np.generic]", int] = {
    dtype: getattr(schema.ElementType, name.upper()) for name, dtype in DTYPES.items()
}


def has_identifier(head: bytes) -> bool:
    return head[4:8] == IDENTIFIER
