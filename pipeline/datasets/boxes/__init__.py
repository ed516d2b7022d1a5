"""Files of boxes: detections, ground truth and tracks."""
