"""What released versions answered and stored, which every later version must honour."""
