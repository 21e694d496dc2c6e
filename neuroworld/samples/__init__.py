"""From parcel series and features to aligned, split and scaled samples."""
