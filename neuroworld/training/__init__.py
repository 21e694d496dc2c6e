"""What forecasters are built and fitted with: windows of samples, layers and one loop."""
