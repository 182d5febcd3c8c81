\set card random(0, :rows / 8 - 1)
SELECT count(*), sum(amount) FROM payments WHERE details ->> 'card' = :card::text;
