"""Makes new pictures look like the training pictures, such as a photographed digit like those of MNIST.

A picture's framing is its polarity, contrast, size, centre and stroke width. Its paper is its background, and
its ink is each pixel's distance from that.

learning      Learns the training pictures' framing from their `measures`, and tests new pictures against it.
reframing     The entry point for new pictures. It chooses among each one's `candidates`.
drawing       Finds the drawing in a picture. `stationery` first removes table tops and ruled lines.
rendering     Draws it again with the training pictures' framing.
"""
