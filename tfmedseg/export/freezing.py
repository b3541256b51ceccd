"""Weights as constants, which lets a runtime fold and fuse the steps around them."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def frozen(function: Callable[..., Any], *inputs: tf.TensorSpec) -> Any:
    traced = tf.function(function, autograph=False).get_concrete_function(*inputs)
    return convert_variables_to_constants_v2(traced, lower_control_flow=False)


def frozen_network(network: keras.Model) -> Callable[[tf.Tensor], tf.Tensor]:
    function = frozen(lambda x: network(x, training=False), tf.TensorSpec(network.input_shape))
    return lambda x: function(x)[0]
