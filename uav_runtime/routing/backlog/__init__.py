"""The pictures on the card that await their exact examination, and the order and routes that they take."""
