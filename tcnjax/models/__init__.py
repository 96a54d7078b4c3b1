"""The bodies, and the models assembled around them."""

from tcnjax.models.autoregressive import Autoregressive
from tcnjax.models.body import Body
from tcnjax.models.conditioner import Conditioner
from tcnjax.models.encoders import Embedding, Encoder, Waveform
from tcnjax.models.model import Model
from tcnjax.models.recurrent import GRU, LSTM, RNN
from tcnjax.models.stack import Stack
from tcnjax.models.tcn import TCN
from tcnjax.models.transformer import Transformer
from tcnjax.models.wavenet import WaveNet

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "TCN",
    "Autoregressive",
    "Body",
    "Conditioner",
    "Embedding",
    "Encoder",
    "Model",
    "Stack",
    "Transformer",
    "WaveNet",
    "Waveform",
]
