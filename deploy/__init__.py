"""Installation and the demo. Not part of the wheel."""
