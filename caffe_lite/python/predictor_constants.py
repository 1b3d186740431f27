"""The names of the blobs and nets in an exported predictor database."""

from caffe_lite.proto.predictor_consts_pb2 import PredictorConsts

predictor_constants = PredictorConsts()
