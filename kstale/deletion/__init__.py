"""What a delete will do: the collector's model, the preview and its risks."""
