"""What `why` and `finalizers` share in explaining an object.

That is the base of their tracers, the quoting of what a controller said, the causes that both can
end at (a dead Node, a webhook), and the warning that a remedy erases data.
"""
