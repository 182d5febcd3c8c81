\set hours random(6, 12)
SELECT count(*), max(length(details::text)) FROM payments WHERE made_at > current_date - :hours * interval '1 hour';
