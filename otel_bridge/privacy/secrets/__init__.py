"""This package finds the secrets in a text, and masks them.

A secret is known in one of four ways, and each has a module that yields the places where it finds one:

- `tokens`: by its own form, such as a vendor's prefix.
- `assignments`: by a name that stands before it, in any syntax. `naming` says how surely a name means a secret.
- `clients`: by the program that takes it, as in `mysql -pVALUE`.
- `phrases`: by a fixed wording around it, as in a URL, SQL or a call of a login function.

`values` reads the value at such a place, and tells it from a variable, a placeholder or the next word of a sentence.
The less a name says, the more its value must look like a secret. Where no known syntax follows a name, a word near it
is still masked if it can hardly be anything else. `masker` joins the places and replaces them in one pass.

Masking meets megabytes of tool output, so it takes linear time. Every search starts at a fixed word. From there it
either reads a bounded stretch, or goes on after what it has read.
"""

from otel_bridge.privacy.secrets.masker import Masker, mask_arguments
from otel_bridge.privacy.secrets.naming import names_a_secret
from otel_bridge.privacy.secrets.values import MASK, holds_a_secret

__all__ = ["MASK", "Masker", "holds_a_secret", "mask_arguments", "names_a_secret"]
