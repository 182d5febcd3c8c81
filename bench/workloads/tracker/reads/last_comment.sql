\set person random(1, :rows / 200)
SELECT max(posted_at) FROM comments WHERE author_id = :person;
