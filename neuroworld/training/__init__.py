"""What every forecaster is fitted with: windows of samples, ridge solvers and one loop."""
