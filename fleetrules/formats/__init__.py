"""Text in, values out, and back: every format that the fleet reads or writes."""
