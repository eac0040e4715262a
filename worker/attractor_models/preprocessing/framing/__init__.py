"""How the training pictures are framed, and bringing new pictures to the same framing."""
