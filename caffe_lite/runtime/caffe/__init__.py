"""Models of Caffe 1, a .prototxt with a .caffemodel, as nets. `translation` walks one, and `rules/` has the layers."""
