"""Optical flow between grey frames, in pixels: x to the right, y down.

OpenCV's methods run in the decoding processes. The torch methods run in batches, on the backbone's device.
"""

SHARED_DIS = "dis-shared"  # on frames of half the size, and neighbouring steps share their fields
OPENCV_METHODS = ("dis", SHARED_DIS, "farneback", "tvl1")
TORCH_METHODS = ("tvl1-torch", "raft")
METHODS = OPENCV_METHODS + TORCH_METHODS
