"""Digests that are the same in every process, and change if a value's meaning does."""

from tdkit.core.fingerprints.outlines import UnseenError, fingerprint, of_data, of_everything

__all__ = ["UnseenError", "fingerprint", "of_data", "of_everything"]
