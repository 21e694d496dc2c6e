"""From BOLD files to cleaned parcel series."""
