"""From outbox files to receipts: watch, parse, claim, queue by chat, act."""
