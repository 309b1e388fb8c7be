"""JSON objects that are printed over many lines."""

from msgspec import Struct

from streamod.outcome import Rejection
from streamod.parsing.framing import TOO_LONG
from streamod.parsing.limits import MAX_LINE, longest_line
from streamod.parsing.lines import BODY, POSITION, RAW, Lines
from streamod.parsing.remarks import Remarks


class Indented(Struct):
    """Gathers objects as `jq` prints them: each ends at a brace as far in as its first."""

    position: int = 0
    # Empty between objects.
    closer: bytes = b""
    text: bytearray = bytearray()

    @property
    def _fits(self) -> bool:
        return len(self.text) <= MAX_LINE or len(self.text) <= longest_line(self.text)

    def gather(self, lines: Lines, remarks: Remarks) -> None:
        bodies = []
        for line, body in enumerate(lines.get()):
            body, bare = body.rstrip(), body.strip()
            if bare == b"{" and len(body) <= len(self.closer or body):
                self.abandon(remarks)
                self.position, self.closer = int(lines.rows[line, POSITION]), body[:-1] + b"}"
            if not self.closer:
                bodies.append(b"" if bare in (b"[", b"]") else bare)
                continue
            if self._fits:
                self.text += bare + b" "
            if body.removesuffix(b",") == self.closer and self._fits:
                bodies.append(bytes(self.text).rstrip(b", "))
                lines.rows[line, POSITION], self.closer, self.text = self.position, b"", bytearray()
            else:
                bodies.append(b"")
        lines.put(slice(None), bodies, BODY, RAW)

    def abandon(self, remarks: Remarks) -> None:
        """Reject the object under way, if there is one."""
        raw = bytes(self.text[:MAX_LINE])
        if not self._fits:
            remarks.rejections.append(Rejection(self.position, "too_long", TOO_LONG, raw))
        elif self.closer:
            detail = "the JSON ends too soon"
            remarks.rejections.append(Rejection(self.position, "malformed", detail, raw))
        self.closer, self.text = b"", bytearray()
