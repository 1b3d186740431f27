// device.h has all of it.
