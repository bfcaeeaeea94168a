"""Files sent with a message: read and judged first, stored only if all of them can be used."""

from assistant.attachments.storage import files_of, store_uploads
from assistant.attachments.uploads import Upload, read_uploads

__all__ = ["Upload", "files_of", "read_uploads", "store_uploads"]
