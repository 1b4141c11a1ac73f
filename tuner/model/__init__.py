"""Frozen records and hardware facts. Nothing here touches a file, a compiler or a device."""
