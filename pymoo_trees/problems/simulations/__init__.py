"""Problems with no table, each short enough to copy from."""
