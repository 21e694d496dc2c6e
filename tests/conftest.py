import os

# The tests run side by side on tiny inputs, where more threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
