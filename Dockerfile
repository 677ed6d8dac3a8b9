# Not built or run by bench's own tests, which have no container engine. See docs/install.md.
FROM python:3.13-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git socat \
    && rm -rf /var/lib/apt/lists/*

COPY . /source
RUN pip install --no-cache-dir '/source[cluster]' && rm -rf /source

# Any user may be given with --user, so that the results belong to you.
RUN mkdir --mode 1777 /home/bench /project
ENV HOME=/home/bench
USER 1000
WORKDIR /project
ENTRYPOINT ["bench"]
