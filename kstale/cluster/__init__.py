"""Reading a cluster: the Reader, the View over it, discovery and watches."""
